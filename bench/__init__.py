"""
`make bench`: hybtrace and its peers on the same work. Each module here is a topic, and has
`def rows(host: Host) -> Iterator[Row]`.
"""
