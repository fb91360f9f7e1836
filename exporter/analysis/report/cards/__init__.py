"""The cards of one run's page. Data is reduced in SQL, so their size does not grow with its steps."""
