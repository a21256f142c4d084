"""Encoders and their tokenizers: BERT, NEZHA and RoFormer, any other of transformers, and the base of a user's own."""
