import {recordsIn} from '../../model/fields.js'
import {isRecord} from '../../model/object.js'
import {someOf} from '../../model/text.js'
import type {Faults} from './faults.js'
import type {Manifest} from './manifest.js'

const CONTAINER_LISTS = new Set(['containers', 'initContainers', 'ephemeralContainers'])
/** The kinds that make up most of any input's size, and need no search. */
const WITHOUT_CONTAINERS = new Set<unknown>(['CustomResourceDefinition', 'ConfigMap', 'Secret'])
/** What OpenShift ships in place of the image. */
const PLACEHOLDER = 'to.be/replaced:v99'

/** The containers of a pod template, wherever a kind keeps it. */
export function containersIn(value: unknown): Record<string, unknown>[] {
  if (Array.isArray(value)) return value.flatMap(containersIn)
  if (!isRecord(value) || WITHOUT_CONTAINERS.has(value.kind)) return []
  return Object.entries(value).flatMap(([name, field]) =>
    CONTAINER_LISTS.has(name) && Array.isArray(field) ? recordsIn(field) : containersIn(field),
  )
}

/** Leaves out the tag and the digest. A registry's port is neither. */
function repositoryOf(image: string): string {
  return image.replace(/@.*$/, '').replace(/:[^:/]*$/, '')
}

/**
 * Carries out `OLD=NEW` words, in place. An OLD without a tag matches every tag, and a NEW without one
 * then keeps it. A word that matches nothing is a fault, or a typing slip would install the wrong image.
 */
export function replaceImages(
  manifests: readonly Manifest[],
  words: readonly string[],
  faults: Faults,
): void {
  const containers = manifests.flatMap(({object}) => containersIn(object))
  const originals = containers.map(({image}) => (typeof image === 'string' ? image : ''))
  for (const word of words) {
    const [, old, next] = /^([^=\s]+)=([^=\s]+)$/.exec(word) ?? []
    const matches = (image: string): boolean => image === old || repositoryOf(image) === old
    if (!old || !next) faults.add({source: `--image ${word}`}, 'write it as OLD=NEW')
    else if (!originals.some(matches)) {
      const images = someOf([...new Set(originals.filter(Boolean))], 5) || 'none'
      faults.add({source: `--image ${word}`}, `no container has that image; the input has ${images}`)
    } else {
      for (const [at, container] of containers.entries()) {
        const image = originals[at] ?? ''
        if (matches(image))
          container.image = next + (repositoryOf(next) === next ? image.slice(old.length) : '')
      }
    }
  }
}

export function hasPlaceholderImage({object}: Manifest): boolean {
  return containersIn(object).some(({image}) => image === PLACEHOLDER)
}
