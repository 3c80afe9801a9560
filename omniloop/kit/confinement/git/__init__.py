"""Lets confined commands use git, though they can never write to a repository's own folder.

A command sees a private copy in that folder's place. After each command, the service carries its
commits, branches and index over to the real one, and leaves behind what could run or destroy.
"""
