//! Expands the rules of `programs.txt`, whose first lines describe their form.

use std::collections::HashMap;
use std::sync::LazyLock;

use ppl_math::Rng;
use rand::seq::IndexedRandom;

static RULES: LazyLock<HashMap<&str, Vec<Alternative>>> = LazyLock::new(|| parse(include_str!("programs.txt")));

struct Alternative {
    needs: Vec<&'static str>,
    weight: usize,
    text: String,
}

#[derive(Clone, Default)]
struct Scope {
    names: Vec<&'static str>,
    size: &'static str,
}

pub struct Expander<'r> {
    rng: &'r mut Rng,
    expansions: usize,
}

impl<'r> Expander<'r> {
    pub fn new(rng: &'r mut Rng) -> Self {
        Self { rng, expansions: 0 }
    }

    pub fn expand(&mut self, rule: &str, depth: usize) -> String {
        self.expand_in(rule, depth, &Scope::default())
    }

    fn expand_in(&mut self, rule: &str, depth: usize, scope: &Scope) -> String {
        let alternatives = RULES.get(rule).unwrap_or_else(|| panic!("there is no rule `{rule}`"));
        let mut usable: Vec<_> =
            alternatives.iter().filter(|choice| choice.needs.iter().all(|need| scope.meets(need))).collect();
        let holes = |choice: &&Alternative| choice.text.matches('$').count();
        if depth == 0 {
            let fewest = usable.iter().map(holes).min();
            usable.retain(|choice| Some(holes(choice)) == fewest);
        }
        let chosen = usable.choose_weighted(self.rng, |choice| choice.weight).unwrap();
        self.expansions += 1;
        let number = self.expansions.to_string();
        let literal = |text: &str| text.replace('@', &number).replace('#', scope.size);
        let mut pieces = chosen.text.split('$');
        let mut text = literal(pieces.next().unwrap());
        for piece in pieces {
            let end_of_name = piece.find(|c: char| !c.is_alphabetic() && c != '_').unwrap_or(piece.len());
            let (call, rest) = match piece.strip_prefix('(') {
                Some(inner) => inner.split_once(')').unwrap(),
                None => piece.split_at(end_of_name),
            };
            let (rule, argument) = call.split_once(' ').unwrap_or((call, ""));
            text += &self.expand_in(rule, depth.saturating_sub(1), &scope.with(argument));
            text += &literal(rest);
        }
        text
    }
}

impl Scope {
    fn meets(&self, need: &str) -> bool {
        match need.strip_prefix('!') {
            Some(name) => !self.names.contains(&name),
            None => self.size == need || self.names.contains(&need),
        }
    }

    fn with(&self, argument: &'static str) -> Scope {
        let mut scope = self.clone();
        match argument.chars().next() {
            Some('a'..='z') => scope.names.push(argument),
            Some(_) => scope.size = argument,
            None => {}
        }
        scope
    }
}

fn parse(text: &'static str) -> HashMap<&'static str, Vec<Alternative>> {
    let mut rules: Vec<(&str, Vec<Alternative>)> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with("//")) {
        match (line.len() - line.trim_start().len(), rules.last_mut()) {
            (0, _) | (_, None) => rules.push((line, Vec::new())),
            (2, Some((_, alternatives))) => alternatives.push(parse_alternative(line.trim_start())),
            (_, Some((_, alternatives))) => alternatives.last_mut().unwrap().text.extend(["\n", &line[4..]]),
        }
    }
    rules.into_iter().collect()
}

fn parse_alternative(mut text: &'static str) -> Alternative {
    let (mut needs, mut weight) = (Vec::new(), 1);
    while let Some((word, rest)) = text.split_once(' ') {
        match (word.strip_suffix('?'), word.strip_suffix('*')) {
            (Some(need), _) => needs.push(need),
            (_, Some(count)) => weight = count.parse().unwrap(),
            _ => break,
        }
        text = rest;
    }
    Alternative { needs, weight, text: text.into() }
}
