import {whyInProcess} from '../../support/verdicts.js'

/** A kind of `Namespace` is all of its clusters. */
export const described = ({kubeconfig}, kind, namespace, name?) =>
  whyInProcess({kubeconfig, namespace}, name ? [`${kind}/${name}`] : [], {checksBootstrap: true})

export const flatten = (nodes) => nodes.flatMap((node) => [node, ...flatten(node.children)])
export const reasonsOf = ({blockers}) => blockers.map(({reason}) => reason)
