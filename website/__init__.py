"""The course as a static site, in which cnnviz's own Python runs. See docs/site.md."""
