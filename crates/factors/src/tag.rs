//! What is known of where a value came from.

use rustc_hash::FxHashMap;

/// A set of numbers, as one of them or as the union of two earlier sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Set(u32);

pub enum Member {
    None,
    One(usize),
    /// Its place in [`Sets::unions`].
    Union(usize),
}

impl Set {
    const UNION: u32 = 1 << 31;

    pub fn of(member: usize) -> Self {
        Self(member as u32 + 1)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn member(self) -> Member {
        match self.0 {
            0 => Member::None,
            Self::UNION.. => Member::Union((self.0 - Self::UNION) as usize),
            _ => Member::One(self.0 as usize - 1),
        }
    }

    pub fn only(self) -> Option<usize> {
        if let Member::One(member) = self.member() { Some(member) } else { None }
    }
}

#[derive(Default)]
pub struct Sets {
    pub unions: Vec<[Set; 2]>,
    known: FxHashMap<[Set; 2], Set>,
}

impl Sets {
    pub(crate) fn union(&mut self, a: Set, b: Set) -> Set {
        let holds = |whole: Set, part: Set| {
            part.is_empty()
                || whole == part
                || matches!(whole.member(), Member::Union(i) if self.unions[i].contains(&part))
        };
        match (holds(a, b), holds(b, a)) {
            (true, _) => a,
            (_, true) => b,
            _ => *self.known.entry([a, b]).or_insert_with(|| {
                self.unions.push([a, b]);
                Set(Set::UNION + self.unions.len() as u32 - 1)
            }),
        }
    }

    /// For each member below `count` and for each union, whether one of `roots` holds it.
    pub fn reached(&self, roots: impl Iterator<Item = Set>, count: usize) -> (Vec<bool>, Vec<bool>) {
        let (mut members, mut unions, mut pending) =
            (vec![false; count], vec![false; self.unions.len()], Vec::from_iter(roots));
        while let Some(set) = pending.pop() {
            match set.member() {
                Member::One(member) => members[member] = true,
                Member::Union(i) if !std::mem::replace(&mut unions[i], true) => pending.extend(self.unions[i]),
                _ => {}
            }
        }
        (members, unions)
    }

    /// The members of a small set, perhaps with repeats. It gives up, with `None`, after `most` steps.
    pub fn list(&self, set: Set, most: usize) -> Option<Vec<usize>> {
        let (mut members, mut seen, mut pending) = (Vec::new(), Vec::new(), vec![set]);
        while let Some(set) = pending.pop() {
            match set.member() {
                Member::One(member) => members.push(member),
                Member::Union(i) if !seen.contains(&i) => {
                    seen.push(i);
                    pending.extend(self.unions[i].into_iter().rev());
                }
                _ => {}
            }
            if seen.len() > most {
                return None;
            }
        }
        Some(members)
    }
}

/// A copy of its one coordinate, element or application.
pub const EXACT: u16 = 1;
/// Data went into it, other than as an index.
pub const DATA: u16 = 2;
/// A container of data did.
pub const ROWS: u16 = 4;
/// It depends on an outcome, other than through a summary.
pub const OUTCOME: u16 = 8;
/// It does so through the transformed data.
pub const STORED: u16 = 16;
/// It depends on a summary of an outcome.
pub const SUMMARISED: u16 = 32;
/// It was computed in a branch on its element.
pub const GUARDED: u16 = 64;
/// It holds terms that could not be followed.
pub const OPAQUE: u16 = 128;
/// A container of data chose it, as an index.
pub const INDEXED: u16 = 256;

/// An element of the watched data. Scalars come first, and give way to the elements of containers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Source(pub u32);

impl Source {
    pub const NONE: Self = Self(0);
    const SCALARS: Self = Self(1);
    pub const FIRST: u32 = 2;
    const MANY: Self = Self(u32::MAX);

    pub fn is_single(self) -> bool {
        (Self::FIRST..u32::MAX).contains(&self.0)
    }

    /// `containers` is the first source that is not a scalar.
    pub fn with(self, other: Self, containers: u32) -> Self {
        let (less, more) = (self.0.min(other.0), self.0.max(other.0));
        match (less, more) {
            _ if less == 0 || less == more || (less < containers && more >= containers) => Self(more),
            _ if more < containers => Self::SCALARS,
            _ => Self::MANY,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tag {
    /// The coordinates of the position that it depends on.
    pub parents: Set,
    /// The applications of densities whose results went into it.
    pub applications: Set,
    pub source: Source,
    /// If it is a sum of terms, its place among the sums.
    pub sum: Option<u32>,
    pub flags: u16,
}

impl Tag {
    pub fn has(self, flags: u16) -> bool {
        self.flags & flags != 0
    }
}
