"""What all the dashboards share: settings, background work, charts, text and the page."""
