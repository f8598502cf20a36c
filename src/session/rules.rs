//! What a session's policy is made of, and the edits that can be made to it.

use std::sync::Arc;

use super::protocol::{Code, Request, Result, RuleChange};
use crate::policy::{
    self, Amendment, Axis, Base, Context, Layer, Policy, Provenance, Rule, Saved, Text, Verb,
};

const LIVE: &str = "live change";
const MOST_LIVE_RULES: usize = 10_000;

pub enum Edit {
    Add {
        rules: Vec<Amendment>,
        always: bool,
    },
    /// Takes back the rules with this pattern on this axis, whatever their verb.
    Drop(Amendment),
    Set(Axis, Base),
    Freeze(bool),
}

#[derive(Clone)]
pub struct Rules {
    at_start: Vec<Layer>,
    /// `at_start`, as of when its files last made sense.
    stored: Vec<Layer>,
    live: Vec<Amendment>,
    bases: [Option<Base>; 2],
    /// All of the above, resolved.
    pub resolved: Policy,
    pub frozen: bool,
    pub ended: bool,
    /// What is wrong with the files now.
    pub fault: Option<policy::Error>,
    /// The parent's policy.
    pub ceiling: Option<Arc<Policy>>,
}

impl Edit {
    pub fn requested(request: Request, context: &Context) -> Result<Self> {
        let amendment = |verb, axis, pattern, cwd: Option<Text>| {
            let from = context.start_for(cwd.as_ref().map_or(context.workspace(), Text::path));
            Amendment { verb, axis, pattern, from: from.into() }
        };
        let add = |verb, RuleChange { axis, pattern, cwd, always }| Self::Add {
            rules: vec![amendment(verb, axis, pattern, cwd)],
            always,
        };
        Ok(match request {
            Request::Allow(change) => add(Verb::Allow, change),
            Request::Deny(change) => add(Verb::Deny, change),
            Request::Lift { pattern, cwd, always } => {
                add(Verb::Lift, RuleChange { axis: Axis::Read, pattern, cwd, always })
            }
            Request::Drop(it) => Self::Drop(amendment(Verb::Deny, it.axis, it.pattern, it.cwd)),
            Request::Set { axis, base } => Self::Set(axis, base),
            Request::Freeze {} => Self::Freeze(true),
            Request::Thaw {} => Self::Freeze(false),
            _ => return Err(Code::UnknownMethod.because("that changes no policy")),
        })
    }
}

impl Rules {
    pub fn new(policy: Policy) -> Self {
        Self {
            at_start: policy.layers().into(),
            stored: policy.layers().into(),
            live: Vec::new(),
            bases: [None; 2],
            resolved: policy,
            frozen: false,
            ended: false,
            fault: None,
            ceiling: None,
        }
    }

    pub fn context(&self) -> &Arc<Context> {
        self.resolved.context()
    }

    pub fn at_start(&self) -> &[Layer] {
        &self.at_start
    }

    /// The policy in force.
    pub fn policy(&self) -> Policy {
        self.restrain(&self.resolved)
    }

    /// The policy in force, as a limit on a child.
    pub fn ceiling_for(&self, child: &Arc<Context>) -> Arc<Policy> {
        if self.context().mode().is_run() {
            return self.policy().into();
        }
        let for_a_command =
            self.resolve_in(child).unwrap_or_else(|error| self.resolved.refusing(refusal(error)));
        self.restrain(&for_a_command).into()
    }

    /// A copy of these rules with further layers. What is granted here later does not reach it.
    pub fn for_child(
        &self,
        context: Arc<Context>,
        layers: Vec<Layer>,
        ceiling: Arc<Policy>,
    ) -> Result<Self> {
        let mut child =
            Self { bases: [None; 2], frozen: false, ceiling: Some(ceiling), ..self.clone() };
        let added = [vec![with_bases(Layer::default(), self.bases)], layers].concat();
        child.at_start.extend(added.clone());
        child.stored.extend(added);
        child.resolved = child.resolve_in(&context)?;
        Ok(child)
    }

    fn restrain(&self, resolved: &Policy) -> Policy {
        let own = match self.fault_rule() {
            _ if self.ended => resolved.refusing(refusal("the session has ended")),
            Some(rule) => resolved.refusing(rule),
            None if self.frozen => resolved.frozen(),
            None => resolved.clone(),
        };
        self.ceiling.clone().map_or(own.clone(), |ceiling| own.within(ceiling))
    }

    pub fn fault_rule(&self) -> Option<Rule> {
        Some(refusal(format_args!(
            "everything is refused until this is mended: {}",
            self.fault.as_ref()?
        )))
    }

    fn resolve_in(&self, context: &Arc<Context>) -> std::result::Result<Policy, policy::Error> {
        let mut layers = self.stored.clone();
        layers.push(with_bases(Layer::of(&self.live, LIVE), self.bases));
        Policy::resolve(context.clone(), layers)
    }

    /// The rules after an edit, and the store to write if they are taken.
    pub fn edited(&self, edit: &Edit) -> Result<(Self, Option<Saved>)> {
        let (mut next, mut saved, context) = (self.clone(), None, self.context());
        match edit {
            Edit::Add { rules, always } => {
                let list = match always {
                    true => &mut saved.insert(Saved::edit(context)?).rules,
                    false => &mut next.live,
                };
                list.retain(|known| !rules.contains(known));
                list.extend(rules.iter().cloned());
                if list.len() > MOST_LIVE_RULES {
                    return Err(
                        Code::BadPolicy.because("a session takes 10,000 live rules at most")
                    );
                }
            }
            Edit::Drop(rule) => {
                let remove = |list: &mut Vec<Amendment>| {
                    list.extract_if(.., |known| known.names_the_same(rule, context.home())).count()
                };
                let was_live = remove(&mut next.live) > 0;
                // A damaged store must not keep a live rule from being dropped.
                let store = Saved::read(context).map(|mut store| remove(&mut store.rules) > 0);
                let was_saved = if was_live { store.unwrap_or(false) } else { store? };
                if was_saved {
                    remove(&mut saved.insert(Saved::edit(context)?).rules);
                } else if !was_live {
                    return Err(Code::NotFound.because(format_args!(
                        "there is no live or saved {} rule `{}`",
                        rule.axis,
                        rule.pattern.path().display(),
                    )));
                }
            }
            Edit::Set(axis, base) => next.bases[*axis as usize] = Some(*base),
            Edit::Freeze(frozen) => return Ok((Self { frozen: *frozen, ..next }, None)),
        }
        let place = next.stored.iter_mut().find(|layer| layer.provenance == Provenance::Saved);
        if let Some((place, saved)) = place.zip(saved.as_ref()) {
            *place = saved.layer();
        }
        next.resolved = next.resolve_in(context)?;
        if let Edit::Add { rules, .. } = edit {
            rules.iter().try_for_each(|rule| next.check(rule))?;
        }
        Ok((next, saved))
    }

    fn check(&self, rule: &Amendment) -> Result<()> {
        if rule.verb == Verb::Allow {
            self.resolved.check_allows(|allow| {
                (allow.axis, &allow.pattern) == (rule.axis, &rule.pattern.0)
                    && allow.typed_in.as_deref() == Some(rule.from.path())
            })?;
        }
        Ok(())
    }

    /// The rules as the files are now, unless that changes nothing.
    pub fn reloaded(&self) -> Option<Self> {
        let load = || {
            let stored = policy::reload(self.context(), &self.at_start)?;
            let mut next = Self { stored, fault: None, ..self.clone() };
            if next.stored != self.stored {
                next.resolved = next.resolve_in(self.context())?;
            }
            Ok(next)
        };
        let next = load().unwrap_or_else(|fault| Self { fault: Some(fault), ..self.clone() });
        (next.stored != self.stored || next.fault != self.fault).then_some(next)
    }
}

fn refusal(cause: impl ToString) -> Rule {
    Rule { pattern: "/".into(), source: cause.to_string(), group: None }
}

pub fn with_bases(mut layer: Layer, bases: [Option<Base>; 2]) -> Layer {
    layer.axes.iter_mut().zip(bases).for_each(|(axis, base)| axis.base = base);
    layer
}

/// Makes an edit to a workspace's saved rules while no session is there to do it.
pub fn save(policy: Policy, request: Request) -> Result<()> {
    let edit = Edit::requested(request, policy.context())?;
    let (_, saved) = Rules::new(policy).edited(&edit)?;
    Ok(saved.map_or(Ok(()), Saved::write)?)
}
