"""BERT, NEZHA and RoFormer: the network, its tokenizer, and loading published checkpoints."""
