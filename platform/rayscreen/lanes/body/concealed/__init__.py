"""Objects under clothing in single millimetre-wave or terahertz images, found with the shared detector."""
