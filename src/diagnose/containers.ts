import type {Pod} from '../fleet/kinds.js'

const ON_ITS_WAY = /^(PodInitializing|ContainerCreating)$/

export interface FailingContainer {
  readonly container: string
  readonly reason: string
  readonly message: string
  readonly words: string
}

/** The containers that cannot start or have crashed, init containers first. */
export function failingContainers(pod: Pod | undefined): FailingContainer[] {
  const {initContainerStatuses, containerStatuses} = pod?.status ?? {}
  return [...(initContainerStatuses ?? []), ...(containerStatuses ?? [])].flatMap(
    ({name, state, lastState}) => {
      const {reason, message = ''} = state?.waiting ?? (state?.terminated?.exitCode ? state.terminated : {})
      if (!reason || ON_ITS_WAY.test(reason)) return []
      const ended = state?.terminated ?? lastState?.terminated
      const exit = ended?.exitCode ? ` (${ended.reason ?? 'ended'} with exit code ${ended.exitCode})` : ''
      return {container: name, reason, message, words: `${reason}${exit}${message && `: ${message}`}`}
    },
  )
}

export function failingContainer(pod: Pod | undefined): FailingContainer | undefined {
  return failingContainers(pod)[0]
}
