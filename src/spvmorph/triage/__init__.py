"""From a failure to a bucket: confirming, bisecting, reducing, and telling one bug from another."""
