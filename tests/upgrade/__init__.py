"""Today's build against the last release. `.ci/full upgrade` builds both."""
