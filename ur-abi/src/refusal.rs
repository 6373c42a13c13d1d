//! Arguments that a function must refuse.

use serde::{Deserialize, Serialize};

/// The result that is due when all of the comparisons hold.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal(pub u32, pub Vec<Comparison>);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Comparison(pub Operand, pub Relation, pub Operand);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Operand {
    Number(u64),
    /// See [`Member::offset`](crate::Member::offset).
    Head {
        word: usize,
    },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Relation {
    #[serde(rename = "==")]
    Equals,
    #[serde(rename = "!=")]
    Differs,
    #[serde(rename = "<")]
    Below,
    #[serde(rename = "&")]
    SharesBits,
    #[serde(rename = "%")]
    IsNoMultiple,
}

impl Refusal {
    /// `head` gives the call's words.
    pub fn applies(&self, head: impl Fn(usize) -> u64) -> bool {
        let value = |operand| match operand {
            Operand::Number(number) => number,
            Operand::Head { word } => head(word),
        };
        self.1.iter().all(|&Comparison(left, relation, right)| {
            let (left, right) = (value(left), value(right));
            match relation {
                Relation::Equals => left == right,
                Relation::Differs => left != right,
                Relation::Below => left < right,
                Relation::SharesBits => left & right != 0,
                Relation::IsNoMultiple => right != 0 && left % right != 0,
            }
        })
    }

    /// The words that it looks at.
    pub fn words(&self) -> impl Iterator<Item = usize> {
        self.1.iter().flat_map(|term| [term.0, term.2]).filter_map(|operand| match operand {
            Operand::Head { word } => Some(word),
            Operand::Number(_) => None,
        })
    }
}
