/** One of client-node's models as it is in JSON, which is how our client keeps it: read-only, and with times as text. */
export type Wire<Model> = Model extends Date
  ? string
  : Model extends readonly (infer Item)[]
    ? readonly Wire<Item>[]
    : Model extends object
      ? {readonly [Field in keyof Model]: Wire<Model[Field]>}
      : Model

/** Our own narrower view of a model. The compiler checks that the model has each field, with that type. */
export type PartOf<
  Model,
  View extends Partial<Wire<Model>> & Record<Exclude<keyof View, keyof Model>, never>,
> = View
