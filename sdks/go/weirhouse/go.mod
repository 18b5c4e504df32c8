module weirhouse

go 1.24.0
