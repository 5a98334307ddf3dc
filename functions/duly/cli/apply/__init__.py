"""Jobs as code: planning, applying, validating, exporting and importing jobs files."""
