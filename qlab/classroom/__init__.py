"""A learner's own folder of lessons."""
