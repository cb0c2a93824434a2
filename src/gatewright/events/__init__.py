"""This package defines all that the journal stores. A tag or a field name here is part of the journal format."""
