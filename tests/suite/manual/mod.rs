//! Keeps the manual true: its entries for the rules, its links and its worked examples.

mod examples;
mod links;
mod rules;
