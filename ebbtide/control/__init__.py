"""One idempotent step a file, as plain functions. No Celery."""
