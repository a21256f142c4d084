"""News articles: crawling, article text, near-duplicates and the corpus."""
