"""Result rows as tables, in every format, beside the published figures."""
