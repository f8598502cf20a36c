//! The paragraph that `show --prompt` gives a model.

use crate::policy::{Axis, Base, Effect, Origin, Policy, json};

/// Keeps a large policy from crowding out the model's task.
const MAX_NAMED: usize = 25;

/// Patterns are quoted, so that one from a stranger's file reads as a name and not as an instruction.
pub fn prompt(policy: &Policy) -> anyhow::Result<String> {
    let merged = policy.merged();
    let attached = |id: &str| merged.axes[0].groups.iter().any(|group| group == id);
    let mut sentences = vec![format!(
        "Your file access is limited by an axisfs policy that the user chose. The workspace is {}.",
        json(&policy.workspace().to_string_lossy())?
    )];
    sentences.extend(policy.refused_axis().map(|axis| match axis {
        Axis::Read => "For now all access is refused, until the user mends the policy.".into(),
        Axis::Write => {
            "For now the user has frozen the session, so every change is refused.".into()
        }
    }));
    for axis in Axis::BOTH {
        let base = match policy.base_in_force(axis) {
            Base::Deny => "nothing by default",
            Base::Workspace => "the workspace and the temp directories",
            Base::All => "everywhere",
        };
        sentences.push(match axis {
            Axis::Read => format!("You may read {base}."),
            Axis::Write => format!("You may write {base}, and never what you cannot read."),
        });
        for (effects, lead) in [
            (&[Effect::Allow, Effect::Lift][..], format!("You may also {axis}")),
            (&[Effect::Scratch], "Your writes stay in a private copy under".into()),
            (&[Effect::Ask], format!("You must wait for the user's approval to {axis}")),
            (&[Effect::Deny], format!("You may not {axis}")),
        ] {
            let patterns = patterns(policy, axis, effects)?;
            if !patterns.is_empty() {
                sentences.push(format!("{lead} {patterns}."));
            }
        }
    }
    let for_groups = [
        ("system", "The operating system's files are readable."),
        ("toolchains", "Installed toolchains are readable, and their caches are private copies."),
        ("secrets", "Secrets such as .env files and credentials in the home directory are hidden."),
        ("host-hooks", "Git hooks and config, and editor and agent settings, are read-only."),
    ];
    sentences
        .extend(for_groups.iter().filter(|(id, _)| attached(id)).map(|(_, text)| text.to_string()));
    sentences.push(
        "A hidden path looks as if it did not exist, and a refused change fails with \"Permission \
         denied\". Such a refusal is policy, not a fault: do not retry it or work around it. \
         `axisfs why PATH` names the rule. If you need more, tell the user which path and why, and \
         ask them to run `axisfs allow read PATH` or `axisfs allow write PATH` (`axisfs lift PATH` \
         for a secret) in their own terminal."
            .into(),
    );
    Ok(sentences.join(" "))
}

/// The user's own rules; built-in groups get a sentence each.
fn patterns(policy: &Policy, axis: Axis, effects: &[Effect]) -> anyhow::Result<String> {
    let mut stated = policy.statements_in_force().into_iter().filter(|statement| {
        matches!(statement.origin, Origin::User | Origin::Narrowing)
            && statement.axis == axis
            && effects.contains(&statement.effect)
    });
    let mut named = Vec::new();
    for statement in stated.by_ref().take(MAX_NAMED) {
        let except: Vec<_> = statement.except.iter().map(|e| String::from_utf8_lossy(e)).collect();
        named.push(match except.is_empty() {
            true => json(&statement.rule.pattern)?,
            false => format!("{} (except {})", json(&statement.rule.pattern)?, json(&except)?),
        });
    }
    named.extend(Some(stated.count()).filter(|&more| more > 0).map(|more| format!("{more} more")));
    Ok(named.join(", "))
}
