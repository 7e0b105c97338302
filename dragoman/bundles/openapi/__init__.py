"""Converting the operations of an OpenAPI document into a bundle of ordinary `http` recipes."""
