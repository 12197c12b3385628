"""From stored scores to tables, statistics, the report and MLflow."""
