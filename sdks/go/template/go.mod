module local/plugin

go 1.24.0

require weirhouse v0.0.0

replace weirhouse => ../weirhouse
