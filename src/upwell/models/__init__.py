"""Recommenders. A method only scores; `lists` filters, ranks and falls back for all of them."""
