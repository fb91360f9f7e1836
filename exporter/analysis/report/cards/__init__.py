"""The cards of one run's page. SQL reduces the data, so a card's size does not grow with the number of steps."""
