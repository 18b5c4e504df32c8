//! Reads the signature of a `#[view]` function: what each of its parameters is for.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Error, FnArg, GenericArgument, Ident, Lifetime, Pat, PatType, PathArguments, Result, Signature,
    Type,
};

/// What a parameter of a view is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Config,
    Input,
    /// The output at this index of [`ViewSignature::outputs`].
    Output(usize),
}

/// How much input a view takes in one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    Row,
    Batch,
}

/// A parameter of the form `name: &mut Rows<row_type>`.
pub(crate) struct Output {
    pub(crate) name: String,
    pub(crate) row_type: Type,
}

/// The signature of a function that is fit to be a view. Its types have `'_` for every lifetime.
pub(crate) struct ViewSignature {
    pub(crate) function: Ident,
    /// The role of each parameter, in order.
    pub(crate) roles: Vec<Role>,
    pub(crate) style: Style,
    /// The type of one input row, in either style.
    pub(crate) row_type: Type,
    pub(crate) config_type: Option<Type>,
    pub(crate) outputs: Vec<Output>,
    /// Where to report a wrong return type.
    pub(crate) return_span: Span,
}

impl ViewSignature {
    pub(crate) fn parse(signature: &Signature) -> Result<Self> {
        let mut signature = signature.clone();
        ElideLifetimes.visit_signature_mut(&mut signature);

        let mut parameters = Parameters::default();
        let mut roles = Vec::new();
        for parameter in &signature.inputs {
            let FnArg::Typed(parameter) = parameter else {
                return Err(Error::new(parameter.span(), "a view is a free function"));
            };
            roles.push(parameters.add(parameter)?);
        }

        let Some(input_type) = parameters.input_type else {
            return Err(Error::new(
                signature.ident.span(),
                "a view takes its input by value: a struct that derives Input, or a Batch of one",
            ));
        };
        if parameters.outputs.is_empty() {
            return Err(Error::new(
                signature.ident.span(),
                "a view needs an output: add `rows: &mut Rows<T>`",
            ));
        }

        let batch_row_type = type_argument(input_type, "Batch");
        let style = match batch_row_type {
            Some(_) => Style::Batch,
            None => Style::Row,
        };
        Ok(Self {
            function: signature.ident.clone(),
            roles,
            style,
            row_type: batch_row_type.unwrap_or(input_type).clone(),
            config_type: parameters.config_type.cloned(),
            outputs: parameters.outputs,
            return_span: signature.output.span(),
        })
    }
}

/// The parameters that have been seen so far.
#[derive(Default)]
struct Parameters<'a> {
    config_type: Option<&'a Type>,
    input_type: Option<&'a Type>,
    outputs: Vec<Output>,
}

impl<'a> Parameters<'a> {
    /// How a parameter is passed decides its role: by `&mut` an output, by `&` the config, and by
    /// value the input.
    fn add(&mut self, parameter: &'a PatType) -> Result<Role> {
        match &*parameter.ty {
            Type::Reference(reference) if reference.mutability.is_some() => {
                self.add_output(parameter, &reference.elem)
            }
            Type::Reference(reference) => self.add_config(parameter, &reference.elem),
            _ => self.add_input(parameter),
        }
    }

    fn add_output(&mut self, parameter: &PatType, rows_type: &Type) -> Result<Role> {
        if let Some(row_type) = type_argument(rows_type, "Rows")
            && let Pat::Ident(pattern) = &*parameter.pat
        {
            let index = self.outputs.len();
            self.outputs.push(Output {
                name: pattern.ident.unraw().to_string(),
                row_type: row_type.clone(),
            });
            return Ok(Role::Output(index));
        }
        Err(Error::new_spanned(
            parameter,
            "an output is `name: &mut Rows<T>`; a view can change nothing else, \
             since a replay must give the same rows",
        ))
    }

    fn add_config(&mut self, parameter: &PatType, config_type: &'a Type) -> Result<Role> {
        if self.config_type.is_some() {
            return Err(Error::new_spanned(
                parameter,
                "a view has one config; take the input row by value",
            ));
        }
        self.config_type = Some(config_type);
        Ok(Role::Config)
    }

    fn add_input(&mut self, parameter: &'a PatType) -> Result<Role> {
        if type_argument(&parameter.ty, "Rows").is_some() {
            return Err(Error::new_spanned(
                parameter,
                "take an output as `&mut Rows<T>`",
            ));
        }
        if self.input_type.is_some() {
            return Err(Error::new_spanned(
                parameter,
                "a view has one input; make the columns that it reads the fields of one struct",
            ));
        }
        self.input_type = Some(&parameter.ty);
        Ok(Role::Input)
    }
}

/// The `T` of a type that is written `Wrapper<T>`, with any path before it and any lifetimes.
///
/// A macro sees only names, so an alias of the wrapper is not recognized.
fn type_argument<'a>(written: &'a Type, wrapper: &str) -> Option<&'a Type> {
    let Type::Path(type_path) = written else {
        return None;
    };
    let last_segment = type_path.path.segments.last()?;
    if last_segment.ident != wrapper {
        return None;
    }
    let PathArguments::AngleBracketed(arguments) = &last_segment.arguments else {
        return None;
    };
    arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    })
}

/// Replaces each lifetime with `'_`, since the function's own lifetimes mean nothing outside it.
struct ElideLifetimes;

impl VisitMut for ElideLifetimes {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = Lifetime::new("'_", lifetime.span());
    }
}

#[cfg(test)]
mod tests {
    use quote::ToTokens;

    use super::*;

    fn parse(parameters: &str) -> Result<ViewSignature> {
        let signature = syn::parse_str(&format!("fn view({parameters})")).unwrap();
        ViewSignature::parse(&signature)
    }

    #[test]
    fn parameters_may_come_in_any_order() {
        let parameters = "lines: &mut Rows<A>, order: Order, r#in: &mut Rows<B>, config: &Config";

        let view = parse(parameters).unwrap();

        let roles = [Role::Output(0), Role::Input, Role::Output(1), Role::Config];
        assert_eq!(view.roles, roles);
        assert_eq!(view.style, Style::Row);
        assert_eq!(view.outputs[0].name, "lines");
        assert_eq!(view.outputs[1].name, "in");
    }

    #[test]
    fn a_batch_gives_the_type_of_its_rows_without_the_functions_lifetimes() {
        let parameters = "hits: weirhouse_sdk::Batch<'a, Hit<'a>>, rows: &mut Rows<A>";

        let view = parse(parameters).unwrap();

        assert_eq!(view.style, Style::Batch);
        assert_eq!(view.row_type.to_token_stream().to_string(), "Hit < '_ >");
    }

    #[test]
    fn each_mistake_in_a_signature_has_its_own_error() {
        let cases = [
            ("&self", "a view is a free function"),
            ("rows: &mut Rows<A>", "a view takes its input by value"),
            ("hit: Hit", "a view needs an output"),
            ("hit: Hit, rows: Rows<A>", "take an output as"),
            ("hit: Hit, state: &mut State", "can change nothing else"),
            ("hit: Hit, _: &mut Rows<A>", "an output is `name:"),
            ("config: &Config, hit: &Hit", "a view has one config"),
            ("url: Url, user: User", "a view has one input"),
        ];

        for (parameters, expected) in cases {
            let error = parse(parameters).err().unwrap().to_string();

            assert!(error.contains(expected), "{parameters}: {error}");
        }
    }
}
