"""Running a workflow on the real engine with nothing sent or stored: for its tests, and to replay past runs."""
