"""The dynamic half of retape: runs both versions and compares. It never imports migrate."""
