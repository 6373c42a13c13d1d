//! Finds a module's functions, variables and files.

use super::statements::{Declaration, Token, list, tokens};
use crate::ir::Variable;
use rustc_hash::FxHashMap;
use std::{borrow::Cow, ops::Range, sync::Arc};

/// The bytes of a larger constant are taken as unknown.
const LARGEST_CONSTANT: u32 = 1 << 16;

pub struct Function {
    pub is_kernel: bool,
    /// Where its header is in the text, from after `.entry` or `.func`, and where its body is, without the braces.
    pub header: Range<usize>,
    pub body: Range<usize>,
}

#[derive(Default)]
pub struct Module<'a> {
    pub text: Cow<'a, str>,
    pub functions: FxHashMap<String, Function>,
    /// `None` stands for the local memory whose size a launch chooses.
    pub variables: FxHashMap<String, Option<Variable>>,
    pub files: FxHashMap<u64, Arc<str>>,
}

/// The length of the text up to the brace that closes it. This goes by bytes, since most functions are never needed.
fn body_length(text: &str) -> Option<usize> {
    let (bytes, mut position, mut depth) = (text.as_bytes(), 0, 1);
    loop {
        position += bytes.get(position..)?.iter().position(|byte| matches!(byte, b'{' | b'}' | b'/'))?;
        match bytes[position] {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(position),
            b'}' => depth -= 1,
            _ if bytes.get(position + 1) == Some(&b'/') => position += text[position..].find('\n')?,
            _ => {}
        }
        position += 1;
    }
}

/// The first values of a variable, if they are plain numbers.
fn contents(declaration: Declaration, values: &[Token]) -> Option<Vec<u8>> {
    let values = if let [Token::Sign(b'{'), inside @ .., _] = values { inside } else { values };
    let mut bytes = Vec::new();
    for value in list(values) {
        let number = match value {
            [Token::Number(number)] => *number,
            [Token::Sign(b'-'), Token::Number(number)] => number.wrapping_neg(),
            _ => return None,
        };
        bytes.extend(number.to_le_bytes().get(..declaration.ty.size() as usize)?);
    }
    bytes.resize(Some(declaration.size).filter(|&size| size <= LARGEST_CONSTANT)? as usize, 0);
    Some(bytes)
}

/// What a declaration outside a function, or one of local memory, makes.
pub fn variable(declaration: Declaration, tokens: &[Token]) -> Option<Variable> {
    let values = tokens.iter().position(|token| *token == Token::Sign(b'=')).map(|sign| &tokens[sign + 1..]);
    let Declaration { name, size, .. } = declaration;
    let is_own = |name: &str| name.starts_with("__") || name.contains('$');
    Some(match declaration.space {
        ".shared" => Variable::Local { size: Some(declaration.size).filter(|&size| size > 0)? },
        // UR knows a device global by its mangled name.
        ".global" if name.starts_with("_Z") => Variable::Global { name: name.into(), size },
        ".global" if !is_own(name) => Variable::Global { name: format!("_Z{}{name}", name.len()), size },
        // A compiler gives such a name to the first value of an array.
        _ => Variable::Constant(
            values.filter(|_| declaration.name.starts_with("__const")).and_then(|values| contents(declaration, values)),
        ),
    })
}

impl<'a> Module<'a> {
    pub fn read(text: Cow<'a, str>) -> Self {
        let (mut module, mut start) = (Self::default(), 0);
        while let Some(length) = module.read_to_end_of_body(&text, start) {
            start += length;
        }
        Self { text, ..module }
    }

    /// Reads from `start` to the end of the next function or section, and returns how far that is.
    fn read_to_end_of_body(&mut self, text: &str, start: usize) -> Option<usize> {
        let (mut statement, mut header, mut has_values) = (Vec::new(), None, false);
        for (token, position) in tokens(&text[start..]) {
            match (token, &statement[..]) {
                (Token::Word(word @ (".entry" | ".func")), _) => {
                    header = Some((word == ".entry", start + position + word.len()));
                    statement.clear();
                }
                (Token::Text(name), [.., Token::Word(".file"), Token::Number(number)]) => {
                    self.files.insert(*number, name.into());
                    statement.clear();
                }
                (Token::Sign(b';'), _) => {
                    // The directives that start a module end with their lines.
                    let is_first = |token: &Token| matches!(token, Token::Word(".global" | ".const" | ".shared"));
                    let own = &statement[statement.iter().position(is_first).unwrap_or(0)..];
                    let declared = Declaration::of(own).filter(|_| header.is_none());
                    self.variables.extend(declared.map(|declared| (declared.name.into(), variable(declared, own))));
                    (header, has_values) = (None, false);
                    statement.clear();
                }
                (Token::Sign(b'{'), _) if !has_values => {
                    let first = start + position + 1;
                    let body = first..first + body_length(&text[first..])?;
                    let (length, name) = (body.end + 1 - start, header_parts(&statement).map(|(_, name, _)| name));
                    if let Some(((is_kernel, header), name)) = header.zip(name) {
                        self.functions.insert(name.into(), Function { is_kernel, header: header..first - 1, body });
                    }
                    return Some(length);
                }
                _ => {
                    has_values |= token == Token::Sign(b'=');
                    statement.push(token);
                }
            }
        }
        None
    }

    pub fn kernel_names(&self) -> Vec<String> {
        self.functions.iter().filter(|(_, function)| function.is_kernel).map(|(name, _)| name.clone()).collect()
    }
}

/// What a function returns, its name and its parameters.
pub fn header_parts<'t, 'a>(header: &'t [Token<'a>]) -> Option<(&'t [Token<'a>], &'a str, &'t [Token<'a>])> {
    let bracketed = |tokens: &'t [Token<'a>]| match tokens {
        [Token::Sign(b'('), rest @ ..] => {
            let end = rest.iter().position(|token| *token == Token::Sign(b')'))?;
            Some((&rest[..end], &rest[end + 1..]))
        }
        _ => Some((&tokens[..0], tokens)),
    };
    let (results, [Token::Word(name), rest @ ..]) = bracketed(header)? else { return None };
    Some((results, name, bracketed(rest)?.0))
}
