"""One seeded sample of users, with their events in all tables, that the inference attacks share."""
