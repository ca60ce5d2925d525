"""Identify the programming language of a file from its name."""

import posixpath

_SUFFIXES_BY_LANGUAGE = {
    "C": "c h",
    "C#": "cs cshtml razor",
    "C++": "cc cpp cxx hh hpp hxx",
    "Clojure": "clj cljc cljs",
    "CMake": "cmake",
    "CSS": "css less sass scss",
    "Dart": "dart",
    "Dockerfile": "dockerfile",
    "Elixir": "ex exs",
    "Erlang": "erl hrl",
    "Go": "go",
    "Groovy": "gradle groovy",
    "Haskell": "hs",
    "HTML": "htm html",
    "Java": "java",
    "JavaScript": "cjs js jsx mjs",
    "JSON": "json jsonc",
    "Julia": "jl",
    "Kotlin": "kt kts",
    "Lua": "lua",
    "Makefile": "mk",
    "Markdown": "md mdx",
    "Objective-C": "m mm",
    "OCaml": "ml mli",
    "Perl": "pl pm",
    "PHP": "php",
    "PowerShell": "ps1 psm1",
    "Protocol Buffers": "proto",
    "Python": "ipynb py pyi pyx",
    "R": "r",
    "Ruby": "erb rake rb",
    "Rust": "rs",
    "Scala": "sbt scala",
    "Shell": "bash sh zsh",
    "Solidity": "sol",
    "SQL": "sql",
    "Svelte": "svelte",
    "Swift": "swift",
    "Terraform": "tf tfvars",
    "TOML": "toml",
    "TypeScript": "cts mts ts tsx",
    "Vue": "vue",
    "XML": "xml",
    "YAML": "yaml yml",
    "Zig": "zig",
}
_DATA_AND_PROSE_LANGUAGES = ("JSON", "Markdown", "Protocol Buffers", "SQL", "TOML", "XML", "YAML")
_LANGUAGE_BY_SUFFIX = {
    f".{suffix}": language for language, suffixes in _SUFFIXES_BY_LANGUAGE.items() for suffix in suffixes.split()
}
_LANGUAGE_BY_STEM = {
    "cmakelists": "CMake",
    "containerfile": "Dockerfile",
    "dockerfile": "Dockerfile",
    "gemfile": "Ruby",
    "jenkinsfile": "Groovy",
    "makefile": "Makefile",
    "rakefile": "Ruby",
}


def identify_language(path: str) -> str | None:
    """Return the language of `path`, its suffix if that is unknown, or None if it has no suffix."""
    stem, suffix = posixpath.splitext(posixpath.basename(path).lower())
    return _LANGUAGE_BY_SUFFIX.get(suffix) or _LANGUAGE_BY_STEM.get(stem) or suffix or None


def identify_programming_language(path: str) -> str | None:
    """Return the language of `path`, or None if it is unknown or is a format for data or prose."""
    language = identify_language(path)
    return language if language in _SUFFIXES_BY_LANGUAGE and language not in _DATA_AND_PROSE_LANGUAGES else None
