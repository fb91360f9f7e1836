"""What a page is built from. These know nothing of lakes."""
