"""News articles: crawling, article text and the corpus."""
