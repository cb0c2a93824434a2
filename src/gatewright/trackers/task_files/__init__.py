"""A task file is another tool's list of tasks: a Markdown checklist, Task Master's file or Ralph's."""
