"""Storage through fsspec, images, tables and input errors."""
