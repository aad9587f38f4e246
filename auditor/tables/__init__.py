"""Reading tables from files, for models and traces alike."""
