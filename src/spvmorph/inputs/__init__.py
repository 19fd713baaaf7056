"""What a shader runs on: reflection, job files and made-up inputs."""
