"""Arrays, frames and labels as users hold them, shared by the estimators and the scores."""
