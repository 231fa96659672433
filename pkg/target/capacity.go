package target

import (
	"github.com/damper-ctl/damper/pkg/capacity"
	"github.com/damper-ctl/damper/pkg/jobs"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/service"
	"github.com/damper-ctl/damper/pkg/watch"
)

// usesScaling reports whether counts or slots follow the other server. That server is then read, even if it has no declared object.
func (t *Target) usesScaling() bool { return t.state.UsesDemand() || t.state.UsesSlotSources() }

func (b *engineBuilder) addCapacityReader() error {
	if !b.target.usesScaling() {
		return nil
	}
	airflowClient, err := b.clients.getAirflow()
	if err != nil {
		return err
	}
	nomadClient, err := b.clients.getNomad()
	if err != nil {
		return err
	}
	b.engine.Capacity = capacity.NewReader(airflowClient, jobs.New(nomadClient), b.capacityHistory)
	return nil
}

func (t *Target) addCapacityWatcher(runtime *service.Runtime, only resource.Selector) {
	if runtime.Engine.Capacity != nil {
		watcher := watch.CapacityWatcher{Reader: runtime.Engine.Capacity, State: t.state, Only: only}
		runtime.Tasks = append(runtime.Tasks, watcher.Watch)
	}
}
