//! Splits one of UR's generated headers into declarations, each with its comment.
//!
//! Directions and ranges are in the comments of parameters, which bindgen and libclang's API drop. The headers are
//! regular enough for patterns, and a test holds every layout against the C compiler.

use regex::{Captures, Regex};
use std::collections::HashMap;

macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).unwrap());
        &*PATTERN
    }};
}
pub(super) use pattern;

/// A parameter, field or enum constant.
#[derive(Debug, Default)]
pub struct Piece {
    pub code: String,
    pub comment: String,
}

impl Piece {
    /// What its comment opens with, such as `[in][release]`.
    pub fn tags(&self) -> &str {
        pattern!(r"^\s*(\[[^\]]*\]\s*)*").find(&self.comment).map_or("", |found| found.as_str())
    }
}

#[derive(Debug)]
pub struct Declaration {
    pub name: String,
    pub comment: String,
    pub pieces: Vec<Piece>,
}

#[derive(Debug)]
pub struct Header {
    pub enums: Vec<Declaration>,
    pub structs: Vec<Declaration>,
    pub unions: Vec<Declaration>,
    pub functions: Vec<Declaration>,
    pub handles: Vec<String>,
    /// Typedefs of integers and of function pointers, the latter as `void *`.
    pub aliases: HashMap<String, String>,
}

impl Header {
    pub fn parse(text: &str) -> Self {
        // Comments hold every kind of punctuation, so each becomes a marker: `@7@` leads, `<7<` trails.
        let (mut comments, text) = (Vec::new(), text.replace("\r\n", "\n"));
        let code = pattern!(r"///(<?)(.*)").replace_all(&text, |found: &Captures| {
            comments.push(found[2].to_owned());
            let mark = if found[1].is_empty() { '@' } else { '<' };
            format!("{mark}{}{mark}", comments.len() - 1)
        });
        let code = code.replace("[[deprecated]]", "");
        let declarations = |head: &str, end: &str| -> Vec<Declaration> {
            let found = Regex::new(&format!(r"(?s)((?:@\d+@\n)*){head}(.*?){end}")).unwrap();
            let all = found.captures_iter(&code).filter(|found| !found[2].ends_with("_params_t"));
            all.map(|found| Declaration {
                name: found[2].to_owned(),
                comment: marked(&found[1], &comments),
                pieces: pieces(&found[3], &comments),
            })
            .collect()
        };
        let typedefs = |kind: &str| declarations(&format!(r"typedef\s+{kind}\s+(\w+)\s*\{{"), r"\}");
        let integers =
            pattern!(r"typedef (u\w+_t) (\w+);").captures_iter(&code).map(|found| (found[2].into(), found[1].into()));
        let callbacks =
            pattern!(r"typedef \w+ \(\*(\w+)\)").captures_iter(&code).map(|found| (found[1].into(), "void *".into()));
        Self {
            enums: typedefs("enum"),
            structs: typedefs("struct"),
            unions: typedefs("union"),
            functions: declarations(r"UR_(?:API|DLL)EXPORT\s+ur_result_t\s+UR_APICALL\s+(\w+)\(", r"\);"),
            handles: pattern!(r"typedef struct \w+_\s*\*(\w+);")
                .captures_iter(&code)
                .map(|found| found[1].into())
                .collect(),
            aliases: integers.chain(callbacks).collect(),
        }
    }
}

fn marked(code: &str, comments: &[String]) -> String {
    let markers = pattern!(r"[@<](\d+)[@<]").captures_iter(code);
    markers
        .filter_map(|found| Some(comments.get(found[1].parse::<usize>().ok()?)?.as_str()))
        .collect::<Vec<_>>()
        .join("\n")
}

fn pieces(body: &str, comments: &[String]) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for part in pattern!(r"(?:[^,;(]|\([^)]*\))+").find_iter(body) {
        // A trailing comment stands after the separator, so at the head of the next part.
        let (before, own) = part.as_str().split_at(pattern!(r"^(\s*<\d+<)*").find(part.as_str()).unwrap().end());
        if let Some(last) = pieces.last_mut() {
            last.comment += &marked(before, comments);
        }
        let code = pattern!(r"[@<]\d+[@<]").replace_all(own, " ").split_whitespace().collect::<Vec<_>>().join(" ");
        if !code.is_empty() && code != "void" {
            pieces.push(Piece { code, comment: marked(own, comments) });
        }
    }
    pieces
}
