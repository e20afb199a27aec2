"""Why a property failed, and on which line."""
