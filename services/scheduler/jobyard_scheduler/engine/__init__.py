"""Who owns an app, its loop, its turns, and what follows from each change to a job."""
