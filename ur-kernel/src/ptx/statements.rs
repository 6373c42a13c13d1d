//! Splits PTX into tokens, and the tokens of a statement into its parts.

use super::types::{Type, literal};
use logos::Logos;
use smallvec::SmallVec;

#[derive(Debug, Clone, Copy, PartialEq, Logos)]
#[logos(skip r"[ \t\r\n\x00]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
pub enum Token<'a> {
    /// A name, a directive, or an instruction with its modifiers.
    #[regex(r"[A-Za-z_$%.]([A-Za-z0-9_$.]|::)*")]
    Word(&'a str),
    #[regex(r"[0-9][0-9A-Za-z.]*", |lexer| literal(lexer.slice()))]
    Number(u64),
    #[regex(r#""([^"\\\n]|\\.)*""#, |lexer| lexer.slice().trim_matches('"'))]
    Text(&'a str),
    #[regex(r"[-+*/<>=!@|,;:(){}\[\]]", |lexer| lexer.slice().as_bytes()[0])]
    Sign(u8),
    Other,
}

/// Each with where it starts.
pub fn tokens(text: &str) -> impl Iterator<Item = (Token<'_>, usize)> {
    Token::lexer(text).spanned().map(|(token, span)| (token.unwrap_or(Token::Other), span.start))
}

/// The parts of a list that commas divide, outside any brackets.
pub fn list<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    let mut depth = 0;
    let parts = tokens.split(move |token| {
        depth += i32::from(matches!(token, Token::Sign(b'(' | b'{' | b'[')));
        depth -= i32::from(matches!(token, Token::Sign(b')' | b'}' | b']')));
        *token == Token::Sign(b',') && depth == 0
    });
    parts.filter(|part| !part.is_empty())
}

/// The parts of `{a, b}`, `(a, b)` or `p|q`, or else the operand itself.
pub fn parts<'t, 'a>(operand: &'t [Token<'a>]) -> SmallVec<[&'t [Token<'a>]; 4]> {
    match operand {
        [Token::Sign(b'{' | b'('), inside @ .., _] => list(inside).collect(),
        _ => operand.split(|token| *token == Token::Sign(b'|')).collect(),
    }
}

/// Such as `.param .align 8 .b8 name[24]`, or `.reg .b32 %r<9>`.
#[derive(Debug, Clone, Copy)]
pub struct Declaration<'a> {
    /// Such as `.param`.
    pub space: &'a str,
    pub ty: Type,
    pub name: &'a str,
    /// In bytes. It is 0 for an array that does not say.
    pub size: u32,
}

impl<'a> Declaration<'a> {
    /// That of the first name among the tokens.
    pub fn of(tokens: &[Token<'a>]) -> Option<Self> {
        let words = || {
            tokens
                .iter()
                .enumerate()
                .filter_map(|(at, token)| if let Token::Word(word) = token { Some((at, *word)) } else { None })
        };
        let (position, name) = words().find(|(_, word)| !word.starts_with('.'))?;
        let mut directives = words().take_while(|&(at, _)| at < position).map(|(_, word)| word);
        let space =
            directives.find(|word| [".reg", ".param", ".local", ".shared", ".global", ".const"].contains(word))?;
        let (mut count, mut ty) = (1_u64, None);
        for word in directives.flat_map(|word| word.split('.')) {
            ty = ty.or(Type::of(word));
            count = word.strip_prefix('v').and_then(|lanes| lanes.parse().ok()).unwrap_or(count);
        }
        for dimension in tokens[position + 1..].chunks(3).take_while(|dimension| dimension[0] == Token::Sign(b'[')) {
            count = if let [_, Token::Number(length), _] = dimension { count.saturating_mul(*length) } else { 0 };
        }
        // A texture, a surface or a sampler is a handle.
        let ty = ty.unwrap_or(Type { letter: 'b', bits: 64 });
        Some(Self { space, ty, name, size: count.saturating_mul(ty.size().into()).min(u32::MAX.into()) as u32 })
    }
}

/// Such as `@!%p1 ld.global.v2.u32 {%r1, %r2}, [%rd1+8]`.
pub struct Statement<'t, 'a> {
    /// The predicate, with its `!`.
    pub guard: Option<&'t [Token<'a>]>,
    /// With its modifiers.
    pub full_name: &'a str,
    pub name: &'a str,
    pub operands: SmallVec<[&'t [Token<'a>]; 4]>,
}

impl<'t, 'a> Statement<'t, 'a> {
    pub fn of(tokens: &'t [Token<'a>]) -> Option<Self> {
        let (guard, rest) = match tokens {
            [Token::Sign(b'@'), Token::Sign(b'!'), _, rest @ ..] => (Some(&tokens[1..3]), rest),
            [Token::Sign(b'@'), _, rest @ ..] => (Some(&tokens[1..2]), rest),
            _ => (None, tokens),
        };
        let [Token::Word(full_name), operands @ ..] = rest else { return None };
        Some(Self { guard, full_name, name: full_name.split('.').next()?, operands: list(operands).collect() })
    }

    /// Without what follows a `::`.
    pub fn modifiers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.full_name.split('.').skip(1).map(|modifier| modifier.split(':').next().unwrap_or(modifier))
    }

    pub fn has(&self, wanted: &str) -> bool {
        self.modifiers().any(|modifier| modifier == wanted)
    }

    /// That of its result comes first, and that of its operands last.
    pub fn types(&self) -> impl Iterator<Item = Type> + use<'a> {
        self.modifiers().filter_map(Type::of)
    }

    /// The registers that it sets, if its first operand is for those.
    pub fn results(&self) -> SmallVec<[&'t [Token<'a>]; 4]> {
        self.operands
            .first()
            .filter(|first| first[0] != Token::Sign(b'['))
            .map(|first| parts(first))
            .unwrap_or_default()
    }
}
