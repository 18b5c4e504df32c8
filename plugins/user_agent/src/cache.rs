//! Remembers recent headers, since a few of them make up most traffic.

use std::collections::HashMap;
use std::rc::Rc;

use crate::agent::Agent;

/// With headers of the usual length, this many take about 5 MB.
const MAX_ENTRIES: usize = 16_384;

#[derive(Default)]
pub(crate) struct Cache {
    agents: HashMap<Vec<u8>, Rc<Agent>>,
}

impl Cache {
    pub(crate) fn get_or_parse(&mut self, header: &[u8], parse: impl Fn() -> Agent) -> Rc<Agent> {
        if let Some(agent) = self.agents.get(header) {
            return Rc::clone(agent);
        }
        // Starting afresh costs one more parse for each header in use, and a hit then needs no bookkeeping.
        if self.agents.len() >= MAX_ENTRIES {
            self.agents.clear();
        }
        let agent = Rc::new(parse());
        self.agents.insert(header.into(), Rc::clone(&agent));
        agent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_header_is_parsed_once() {
        let mut cache = Cache::default();

        let first = cache.get_or_parse(b"a", Agent::default);
        let second = cache.get_or_parse(b"a", Agent::default);

        assert!(Rc::ptr_eq(&first, &second));
    }

    #[test]
    fn it_never_holds_more_than_its_bound() {
        let mut cache = Cache::default();

        for number in 0..=MAX_ENTRIES {
            cache.get_or_parse(&number.to_le_bytes(), Agent::default);
        }

        assert_eq!(cache.agents.len(), 1);
    }
}
