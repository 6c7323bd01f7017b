"""What the review page and the evaluation page share: one HTML file that loads nothing, and its look."""
