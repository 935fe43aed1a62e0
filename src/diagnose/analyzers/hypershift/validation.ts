import {HostedClusters, NodePools} from '../../../fleet/hypershift.js'
import {allConditions, HYPERSHIFT_VALIDATION} from '../../../model/polarity.js'
import {analyzer, asTold, finding} from '../../analyzer.js'
import {conditionText} from '../../own-state.js'

/** HyperShift stops at the first input that it refuses, while what runs already goes on looking well. */
export const validation = analyzer([HostedClusters, NodePools], (hosted) => {
  const refusal = allConditions(hosted.value).find(
    ({type, status}) => status === 'False' && HYPERSHIFT_VALIDATION.test(type),
  )
  return (
    refusal && finding('HostedSpecInvalid', hosted, {...asTold(refusal), condition: conditionText(refusal)})
  )
})
