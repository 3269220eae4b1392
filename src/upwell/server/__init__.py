"""`upwell serve`: live lists over HTTP, with durable intake."""
